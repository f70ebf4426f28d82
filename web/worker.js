// The worker runs the engine on one job, and is then thrown away. The build
// puts Go's wasm_exec.js, which defines the class Go, in front of this file.

/** @param {Reply} reply */
const send = (reply) => self.postMessage(reply);

/** @param {MessageEvent<{engine: WebAssembly.Module, job: Job}>} message */
self.onmessage = async ({ data: { engine, job } }) => {
  const reader = new FileReaderSync();
  // What the engine may ask of the browser.
  const host = {
    job,
    /** @type {(file: File, start: number, end: number) => Uint8Array | null} */
    read(file, start, end) {
      try {
        return new Uint8Array(reader.readAsArrayBuffer(file.slice(start, end)));
      } catch {
        return null;
      }
    },
    /** @type {(share: number) => void} */
    progress: (share) => send({ share }),
    /** @type {(html: Uint8Array<ArrayBuffer>, markdown: Uint8Array<ArrayBuffer>) => void} */
    finish: (html, markdown) => send({ report: { html, markdown } }),
    /** @type {(problem: string) => void} */
    refuse: (problem) => send({ problem }),
  };
  Object.assign(self, { host });
  let cause = "it may have run out of memory";
  try {
    const go = new Go();
    await go.run(await WebAssembly.instantiate(engine, go.importObject));
  } catch (error) {
    cause = String(error);
  }
  // The page hears this only if the engine ended without an answer.
  host.refuse(`The checker stopped early (${cause}). Try the apir command on this file.`);
};
