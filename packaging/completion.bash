# shellcheck shell=bash
# Completes the options and subcommands that a program's --help lists. Bash itself completes files.
_winnow() {
  local current=${COMP_WORDS[COMP_CWORD]} path=("${COMP_WORDS[0]}") help='' more words word
  for word in '' "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ -n $word ]]; then
      grep -qxF -- "$word" <<<"$words" || continue
      path+=("$word")
    fi
    more=$("${path[@]}" --help 2>/dev/null)
    help+=$more$'\n'
    words=$(sed -n '/^Subcommands:/,$s/^  \([a-z-]\+\) .*/\1/p' <<<"$more")
  done
  [[ $current != -* ]] || words=$(grep -oE -- '^ +(-.,)?--[a-z-]+' <<<"$help" | grep -oE -- '--.*')
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current" | sort -u)
}
complete -o default -F _winnow winnow-server winnow-cli winnow-bench
