web_package: nginx
web_sites: /etc/nginx/sites-enabled
