stack: site
resources:
  assets:
    kind: s3.bucket
    with: { name: assets }
  home:
    kind: s3.object
    with:
      bucket: ${{ assets.name }}
      key: site/index.html
      content: "<h1>Hello</h1>\n"
