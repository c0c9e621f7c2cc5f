dependencies:
  - role: accounts
