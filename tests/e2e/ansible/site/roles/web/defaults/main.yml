web_hosts:
  shop: { port: 8001 }
  blog: { port: 8002 }
