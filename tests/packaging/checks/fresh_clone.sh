# The README's first commands.
cd "$clone"
# An empty configuration is that of someone who has never run turbo.
demo_passes env XDG_CONFIG_HOME="$scratch/config" npm start
did_not_print telemetry
passed 'npm start in a fresh clone'

succeeds npm test -- --grep '^memlane --version '
printed '^ +1 passing'
succeeds git diff --exit-code
passed 'npm test -- --grep'
