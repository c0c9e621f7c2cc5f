stack: site
secrets:
  preview: { env: LECTERN_TEST_SECRET }
resources:
  home:
    kind: dav.file
    with:
      path: site/index.html
      content: "<h1>Hello</h1>\n"
  settings:
    kind: dav.file
    with:
      path: site/settings.txt
      content: "home=${{ home.path }}\npreview_key=${{ secrets.preview }}\n"
