measure
before=$free
if [ $((used * 100)) -ge $((high * (used + free))) ] || [ "$free" -lt "$critical" ]; then needed=yes; else needed=; fi

# reclaim DIRECTORY PATTERN DAYS
reclaim() {
  [ -n "$needed" ] && [ -d "$1" ] || return 0
  measure
  if [ $((free * 100)) -ge $((target * (used + free))) ] && [ "$free" -ge "$critical" ]; then return; fi
  days=
  [ "$3" = 0 ] || days=$(($3 - 1))
  find "$1" -xdev -type f -name "$2" ${days:+-mtime "+$days"} -delete
}

finish() {
  measure
  if [ -z "$needed" ]; then result=idle; elif [ "$free" -gt "$before" ]; then result=freed; else result=ineffective; fi
  echo "$result: $((free - before)) KiB freed, $free KiB free"
  echo "$result" >"$report"
}

