// Serves one copy of a model's weights under a name, and loads them again on SIGHUP.
import { createContext } from 'memlane';

const [path, name = 'model'] = process.argv.slice(2);
if (!path) {
  console.error('Usage: node server.mjs FOLDER [NAME]');
  process.exit(2);
}

const context = createContext();
let weights;

async function load() {
  const next = await context.loadTensors(path);
  context.publish(name, next.share({ access: 'read' }));
  // The old memory is freed when the last worker has moved on.
  weights?.release();
  weights = next;
  console.log(`Serving version ${next.metadata.version} from ${next.memories[0].type} memory`);
}

// One load runs at a time. If a reload fails, the old weights go on serving.
let loading = load();
process.on('SIGHUP', () => {
  loading = loading.then(load).catch((error) => console.error(error.message));
});
await loading;

// Neither a key nor a name keeps a process running.
setInterval(() => {}, 2 ** 30);
