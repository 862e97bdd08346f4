# Users' projects, and the programs of consumers/ in them.

# As `npm init` makes it: a .js file there is CommonJS.
enter_new_project() {
  cd "$(mktemp -d "$scratch/project-XXXX")"
  echo '{ "name": "project", "private": true, "type": "commonjs" }' >package.json
}

enter_project_with() {
  needs_registry
  enter_new_project
  succeeds as_user npm install "$@"
}

# Prints the consumer of the layer $2, importing it by the name $1.
consumer_source() { sed "s,'@memlane/$2','$1'," "$here/consumers/$2.ts"; }

# Writes that consumer as JavaScript, in $2.mjs.
write_consumer() {
  consumer_source "$@" | "$tools/.bin/esbuild" --loader=ts --target=es2022 >"$2.mjs"
}

# Compiles against the installed declarations, and checks those too.
compiles() {
  succeeds "$root/node_modules/.bin/tsc" --strict --skipLibCheck false --target es2022 --lib es2022 \
    --typeRoots "$root/node_modules/@types" --types node "$@"
}

# Runs the command that the last error gave after "run:".
follow_advice() { succeeds bash -c "$(sed -n "s/^$1: .* run: //p" "$log")"; }
