# Each example, copied into a project that installed the release's files as the README says.
# The suite checks their results in detail.
enter_project_with "$release"/*.tgz
succeeds "$("$root/scripts/python-tools.sh")/python" -m venv --system-site-packages --without-pip venv
python=$PWD/venv/bin/python
succeeds "$python" -m pip install --no-index "$release"/*.whl
cp -r "$clone"/examples/*/ .

# These Python tools have no PyTorch, which the examples would use on a GPU.
example=("${user[@]}" "PYTHON=$python" CUDA_VISIBLE_DEVICES= PORT=0)

example_file-domain() {
  succeeds "${example[@]}" node spill.mjs
  printed 'another process restored: three, one'
}

example_frame-ring() {
  succeeds "${example[@]}" node producer.mjs
  printed 'frame 23 spans 230 to 230'
}

example_gateway() {
  # Its workers get its process group, so that they end with it.
  setsid "${example[@]}" "$home/bin/node" gateway.mjs >output 2>&1 &
  servers+=(-$!)
  await_line $! output 'port: [0-9]+'
  succeeds node -e "
    const [body, signal] = [new Float32Array(6).map(Math.random), AbortSignal.timeout(60_000)];
    fetch('http://127.0.0.1:$(grep -oP 'port: \K\d+' output)/2/3', { method: 'POST', body, signal })
      .then(async (reply) => console.log(reply.status, (await reply.arrayBuffer()).byteLength));"
  printed '^200 24$'
  stop_last_server
}

example_kv-handoff() {
  succeeds "${example[@]}" node prefill.mjs
  printed 'Decoder 1 read .* checksum'
}

example_prefill-decode() {
  succeeds "${example[@]}" "$python" handoff.py numpy
  printed 'The tokens are the same'
}

example_route-rows() {
  succeeds as_user node router.mjs
  if "$root/scripts/on-real-gpu.sh"; then printed 'sent 4096 rows'; else printed 'there is no GPU'; fi
}

example_weights-server() {
  succeeds "${example[@]}" "$python" make_model.py numpy weights 7
  "${example[@]}" node server.mjs weights "model-$$" >output 2>&1 &
  servers+=($!)
  await_line $! output 'Serving version 7'
  succeeds "${example[@]}" "$python" worker.py numpy "model-$$" <<<'1 2 3'
  printed '"version": "?7"?, "scores"'
  stop_last_server
}

# An example that has no function here fails.
for name in $(cd "$clone/examples" && compgen -d); do
  cd "$name"
  "example_$name"
  cd ..
done
passed 'every example, in a project of its own'
