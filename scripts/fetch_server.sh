#!/usr/bin/env bash
# Unpacks one conda-forge package without its dependencies, so that it runs on the system's Java.
# Usage: fetch_server.sh NAME=VERSION FOLDER
set -euo pipefail
mkdir -p "$(dirname "$2")"
micromamba search -c conda-forge --json "$1" | python3 -c '
import json, sys
package = json.load(sys.stdin)["result"]["pkgs"][0]
print("@EXPLICIT", "{url}#{md5}".format(**package), sep="\n")' > "$2.txt"
micromamba create --yes --quiet --prefix "$(realpath -m "$2")" --file "$2.txt"
