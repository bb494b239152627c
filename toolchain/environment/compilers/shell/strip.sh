# shellcheck shell=bash
# Replaces strip, and keeps the symbols. With -o, the output must still appear.
output='' input='' previous=''
for word; do
    if [[ $previous == -o ]]; then output=$word; elif [[ -f $word ]]; then input=$word; fi
    previous=$word
done
[[ -z $output || $output -ef $input ]] || cp -- "$input" "$output"
