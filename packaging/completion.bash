# shellcheck shell=bash
# Completes the options and subcommands that a program's --help lists. Bash itself completes files.
_winnow() {
  local current=${COMP_WORDS[COMP_CWORD]} program=${COMP_WORDS[0]} help subcommands words word
  help=$("$program" --help 2>/dev/null)
  subcommands=$(sed -n '/^Subcommands:/,$s/^  \([a-z]\+\) .*/\1/p' <<<"$help")
  words=$subcommands
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if grep -qxF -- "$word" <<<"$subcommands"; then
      help+=$("$program" "$word" --help)
      words=
      break
    fi
  done
  [[ $current != -* ]] || words=$(grep -oE -- '^ +(-.,)?--[a-z-]+' <<<"$help" | grep -oE -- '--.*')
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current" | sort -u)
}
complete -o default -F _winnow winnow-server winnow-cli winnow-bench
