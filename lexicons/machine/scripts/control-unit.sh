[ -d /run/systemd/system ] || refuse 'systemd is not running on the machine'
[ "$verb" != daemon-reload ] || exec systemctl daemon-reload
show() { systemctl show --value --property="$1" -- "$unit"; }
[ "$(show NeedDaemonReload)" != yes ] || systemctl daemon-reload || exit
# systemctl will not enable a unit by an alias.
case $verb in enable | disable) unit=$(show Id) || exit ;; esac
case $verb in start | restart) systemctl reset-failed -- "$unit" 2>/dev/null ;; esac
systemctl --quiet --no-ask-password "$verb" -- "$unit" && exit
journalctl --quiet --no-pager --lines=10 --output=cat --unit="$unit" >&2 2>/dev/null
fail "cannot $verb $unit"
