measure
age='' last=''
if [ -f "$report" ]; then
  age=$(($(date +%s) - $(stat -c %Y -- "$report")))
  read -r last <"$report"
fi
printf '%s\0' "$used" "$free" "$age" "$last"
