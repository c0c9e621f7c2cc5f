printf '%s\n' "$value" >"/proc/sys/$key" ||
  refuse "the kernel did not accept $value for $key" 'it needs root, and most parameters are read-only in a container'
