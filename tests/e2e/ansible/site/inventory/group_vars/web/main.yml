app_release: "2.1"
app_port: 9999
