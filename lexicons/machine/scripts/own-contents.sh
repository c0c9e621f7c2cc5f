chown -hR -- "$owner${group:+:$group}" "$path"
