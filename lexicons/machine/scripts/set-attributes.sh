if [ -L "$path" ] || [ ! -f "$path" ]; then refuse "$path is no longer a regular file" 'plan and apply again'; fi
set_attributes "$path"
