// A second implementation of the hashes and signatures of profile apir-aat-1,
// which shares no code with the Go package.
//
//   node check.mjs FILE...    prints each file's name, a tab, and its faults
//   node check.mjs --chain    chains and signs the JSON array of records on
//                             standard input, with a new key
import { createHash, createPublicKey, generateKeyPairSync, sign, verify } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename } from "node:path";

/** @typedef {Record<string, any>} Line */

const GENESIS = "0".repeat(128);

/** RFC 8785. @param {any} value @returns {string} */
function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const members = Object.keys(value).sort().map((name) => `${JSON.stringify(name)}:${canonical(value[name])}`);
  return `{${members.join(",")}}`;
}

/** @param {Line} line @returns {string} */
function hashOf({ hash, ...rest }) {
  return createHash("sha512").update(canonical(rest)).digest("hex");
}

/** @param {Line} checkpoint @returns {Buffer} */
function signedText({ signature, ...rest }) {
  return Buffer.from(`apir-aat-1 checkpoint\n${canonical(rest)}`);
}

/** @param {Line} checkpoint @returns {boolean} */
function signatureHolds(checkpoint) {
  const x = Buffer.from(checkpoint.public_key, "hex").toString("base64url");
  const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
  return verify(null, signedText(checkpoint), key, Buffer.from(checkpoint.signature, "hex"));
}

/** @param {Line[]} lines @returns {string[]} */
function faults(lines) {
  /** @type {Set<string>} */
  const found = new Set();
  const manifest = lines[0].aat_type === "manifest" ? lines[0] : undefined;
  /** @type {Line | undefined} */
  let last;
  /** @param {Line} line @returns {boolean} */
  const namesLast = (line) => line.head === last?.hash && line.chain_id === last?.chain_id && line.sequence === last?.sequence;

  for (const line of lines) {
    const checkpoint = line.aat_type === "checkpoint" ? line : (line.aat_rollover ?? line).checkpoint;
    if (checkpoint && !signatureHolds(checkpoint)) found.add("bad_checkpoint_signature");
    if (line.aat_type === "checkpoint") {
      if (!namesLast(line)) found.add("checkpoint_mismatch");
    } else if (line.aat_type === "end") {
      const named = [line, checkpoint ?? line].every((part) => namesLast(part) && part.manifest_hash === hashOf(manifest ?? {}));
      if (!named) found.add("export_mismatch");
    } else if (line !== manifest) {
      const previous = line.aat_rollover ? GENESIS : (last?.hash ?? manifest?.opening.previous_hash ?? GENESIS);
      if (line.previous_hash !== previous) found.add("previous_hash_mismatch");
      if (line.aat_rollover && last && !namesLast(line.aat_rollover)) found.add("rollover_mismatch");
      if (line.aat_type !== "removed" && hashOf(line) !== line.hash.toLowerCase()) found.add("hash_mismatch");
      last = line;
    }
  }
  if (manifest && lines.at(-1)?.aat_type !== "end") found.add("export_mismatch");
  return [...found].sort();
}

/** @param {Line[]} records @returns {Line[]} */
function chain(records) {
  let head = GENESIS;
  records.forEach((record, i) => {
    Object.assign(record, { chain_id: "node", sequence: i + 1, schema_version: "aat-ref-1", previous_hash: head });
    head = record.hash = hashOf(record);
  });
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  /** @type {Line} */
  const checkpoint = {
    aat_type: "checkpoint", profile: "apir-aat-1", chain_id: "node", sequence: records.length, head,
    signed_at: new Date().toISOString(),
    public_key: publicKey.export({ format: "der", type: "spki" }).subarray(-32).toString("hex"),
  };
  checkpoint.signature = sign(null, signedText(checkpoint), privateKey).toString("hex");
  return [...records, checkpoint];
}

if (process.argv[2] === "--chain") {
  for (const line of chain(JSON.parse(readFileSync(0, "utf8")))) console.log(JSON.stringify(line));
} else {
  for (const path of process.argv.slice(2)) {
    const text = readFileSync(path, "utf8").trim();
    const lines = text.startsWith("[") ? JSON.parse(text) : text.split("\n").map((line) => JSON.parse(line));
    console.log(`${basename(path)}\t${faults(lines).join(",")}`);
  }
}
