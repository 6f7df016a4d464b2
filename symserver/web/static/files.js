// Tells what a dropped file holds, by its first bytes.

const HEAD_SIZE = 4096;
const GZIP = "\x1f\x8b";
// A browser cannot look into these: zstd, a frame that zstd skips, xz, lz4, lzma and bzip2.
const CLOSED_TO_BROWSERS =
  /^(\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18|\xfd7zXZ\0|\x04\x22\x4d\x18|\]\0\0|BZh[1-9]1AY)/;
const NAME_OF_A_DUMP = /core|dmp/i;
const NAME_OF_A_LOG = /log|\.(txt|out|err|jsonl?)\b|dmesg|messages|journal/i;
const CORE_TYPES = ["\x04\0", "\0\x04"]; // ET_CORE, in either byte order
const UTF_16 = /^(\xff\xfe|\xfe\xff)/;
const BINARY = /[\0-\x08\x0e-\x19]/;
// Heap profiles and OpenTelemetry's JSON are text, but hold no crash to show line by line.
const PROFILE_IN_TEXT =
  /^\s*(heap_v2\/\d|heap\s+profile:|%warn\s|\{\s*"(resourceProfiles|resource_profiles|dictionary)")/;
// `perf script` begins with its header, a record such as a mapping, or a sample's time and event.
const PERF_SCRIPT = /^# ========$| \d+\.\d{6,9}: +(PERF_RECORD_|(\d+ +)?\S+: )/m;

/** Resolves to "text", "profile" or "dump". It rejects a file that can be none of them. */
export async function kindOf(file) {
  const head = await headOf(file);
  if (head.startsWith("MDMP")) return "dump";
  // Only the server could tell, and a dump must not go there unasked. So the name decides.
  if (CLOSED_TO_BROWSERS.test(head))
    return NAME_OF_A_LOG.test(file.name) && !NAME_OF_A_DUMP.test(file.name) ? "text" : "dump";
  if (head.startsWith("\x7fELF")) {
    if (CORE_TYPES.includes(head.slice(16, 18))) return "dump";
    throw new Error(
      `${file.name} is an ELF file, but not a core. To add it as a build, run symserver upload.`,
    );
  }
  if (UTF_16.test(head)) return "text";
  return BINARY.test(head.slice(0, 256)) || PROFILE_IN_TEXT.test(head) ? "profile" : "text";
}

/** Whether `kindOf` had only the name to go by. */
export const mayBeALog = async (file) => CLOSED_TO_BROWSERS.test(await headOf(file));

export const isPerfScript = async (file) => PERF_SCRIPT.test(await headOf(file));

/** The start of the content, inflated if it is gzipped, with one character for each byte. */
async function headOf(file) {
  const start = await file
    .slice(0, HEAD_SIZE)
    .arrayBuffer()
    .catch(() => null);
  if (!start) throw new Error(`${file.name} cannot be read. Is it a directory?`);
  if (!file.size) throw new Error(`${file.name} is empty.`);
  const head = characters(new Uint8Array(start));
  return head.startsWith(GZIP) ? inflatedHead(file) : head;
}

async function inflatedHead(file) {
  const reader = file.stream().pipeThrough(new DecompressionStream("gzip")).getReader();
  let head = "";
  try {
    while (head.length < HEAD_SIZE) {
      const { value, done } = await reader.read();
      if (done) break;
      head += characters(value);
    }
    await reader.cancel();
  } catch {
    // A file that is cut short is still known by its start. Whoever reads it reports the cut.
    if (!head) throw new Error(`${file.name} has gzip data that is damaged or cut short.`);
  }
  if (!head) throw new Error(`${file.name} is empty.`);
  return head;
}

const characters = (bytes) => String.fromCharCode(...bytes.subarray(0, HEAD_SIZE));
