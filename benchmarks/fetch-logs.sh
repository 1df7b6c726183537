#!/bin/sh
# Downloads the public agent logs in logs.tsv from GitHub, each at its listed commit.
#
#   benchmarks/fetch-logs.sh /tmp/logs && turnfold replay /tmp/logs
#
# The logs belong to the authors of those repositories, under the licences in the list.
set -eu

folder=${1:?usage: fetch-logs.sh FOLDER}
tail -n +2 "$(dirname "$0")/logs.tsv" | while read -r name repository commit path _; do
  curl --fail --silent --show-error --location --create-dirs --output "$folder/$name.jsonl" \
    "https://raw.githubusercontent.com/$repository/$commit/$path"
done
