web_package: nginx-core
web_sites: /etc/nginx/conf.d
web_needs_label: true
