discard && mkdir -m 700 -- "$top/$staging" || refuse "cannot write in $path"
enter_staging
case $from in '' | /*) ;; *) from=$start/$from ;; esac
if [ -n "$LECTERN_URL" ]; then check_fetcher && fetch; else cat -- "${from:--}"; fi >archive || refuse 'cannot get the archive'
found=$(sha256sum <archive) && found=${found%% *} || exit
[ "$found" = "${sha256:-$found}" ] || refuse "the archive has the SHA-256 $found, not $sha256; $path is left as it was"
# Not every tar tells the compression by itself.
tool=tar packed=
case $(od -An -tx1 -N4 archive) in
  *'50 4b 03 04') tool=unzip ;; *'1f 8b 08 '*) packed=z ;; *'42 5a 68 3'?) packed=j ;; *'fd 37 7a 58') packed=J ;;
esac
has $tool || refuse "the machine has no $tool" 'install it with a `package`, and depend on that'
if [ $tool = tar ]; then tar "-t${packed}f" archive; else unzip -Z1 archive; fi >names || refuse 'it is not a tar or zip archive that the machine can read'
# A plain tar has no checksum of the whole, and one that breaks off between two members reads well.
[ "$(od -An -c -j257 -N5 archive 2>/dev/null | tr -d ' ')" != ustar ] || [ "$tool$packed" != tar ] ||
  [ "$(tail -c 1024 archive | tr -d '\000' | wc -c)" -eq 0 ] || refuse 'the archive breaks off before its end'
! outside=$(grep -m 1 -E '^/|(^|/)\.\.(/|$)' names) || refuse "the archive's member $outside would lie outside $path"
mkdir files && if [ $tool = tar ]; then tar "-xo${packed}f" archive -C files; else unzip -qo -P '' archive -d files; fi >&2 </dev/null &&
  find files -type d ! -perm -700 -exec chmod u+rwx {} \; || refuse 'cannot unpack the archive'
for pattern do
  (cd files && find . ! -path . -path "*/${pattern%/}" -prune -exec rm -rf -- {} +) || exit
done
root=files
while [ "${strip:-0}" != 0 ]; do
  only=
  for entry in "$root"/* "$root"/.[!.]* "$root"/..?*; do
    exists "$entry" || continue
    [ -z "$only" ] && is_folder "$entry" || refuse 'with `strip`, all that the archive holds must be in one folder' 'lower `strip`, or `exclude` the rest'
    only=$entry
  done
  root=${only:-$root} strip=$((strip - 1))
done
mv -- "$root" ready && rm archive &&
  { [ -z "$owner$group" ] || chown -hR -- "$owner${group:+:$group}" ready; } &&
  { [ -z "$dir_mode" ] || find ready -type d -exec chmod -- "0$dir_mode" {} +; } &&
  { [ -z "$file_mode" ] || find ready -type f -exec chmod -- "0$file_mode" {} +; } || refuse 'cannot set owners and modes'
trap - EXIT
echo "$found"
