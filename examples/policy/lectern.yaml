stack: policy-example

vars:
  servers: 2
  size: small

policy:
  cost: python3 cost.py --prices prices.json --hold-above 50 --deny-above 500

resources:
  servers:
    kind: terraform.root
    with:
      dir: servers
      vars:
        servers: ${{ vars.servers }}
        size: ${{ vars.size }}
