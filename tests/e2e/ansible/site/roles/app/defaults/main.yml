app_dir: /opt/app
app_port: 80
app_greeting: hi
app_debug: off
app_conf_mode: 0640
app_workers: [mail, images]
app_limits:
  open_files: 4096
  cores: 0
