dependencies: [accounts]
