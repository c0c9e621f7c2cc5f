if [ -n "$path" ]; then
  # Only this source, so that its errors count and those of others do not.
  apt_update -o Dir::Etc::sourcelist="$path" -o Dir::Etc::sourceparts=- -o APT::Get::List-Cleanup=0
else
  apt_update && mkdir -p /var/lib/apt/periodic && touch /var/lib/apt/periodic/update-success-stamp
fi
