# A Terraform root's output feeds a Render service and a local file.
# scripts/demo runs it against a stand-in. Applied with a real RENDER_API_KEY, it creates a paid service.
stack: shop

vars:
  cidr: 10.0.1.0/24

resources:
  network:
    kind: terraform.root
    with:
      dir: network
      vars:
        cidr: ${{ vars.cidr }}

  api:
    kind: render.web_service
    with:
      name: shop-api
      image: nginx
      plan: starter
      env:
        SUBNET: ${{ network.subnet_id }}

  upstream:
    kind: machine.file
    with:
      path: out/api.conf
      content: |
        # subnet ${{ network.subnet_id }}
        proxy_pass ${{ api.url }};
      mode: "0644"

outputs:
  url: ${{ api.url }}
  subnet_id: ${{ network.subnet_id }}
