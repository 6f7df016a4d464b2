// The shapes of build-ids, as the server's `parse_build_id` knows them.

const WHOLE = /^(([0-9a-f]{2}){1,128}|htlhash-[0-9a-f]{32}|[\w-]{8,40}(\/[\w-]{8,40}){1,3})$/i;
const SHORTEST_USUAL = 16;

/** Takes off what is often copied along with an id. */
export const bareId = (text) => text.trim().replace(/^0x(?=[0-9a-f]+$)/i, "");

export const isWellFormed = (id) => WHOLE.test(id);

/** A few hex digits are well formed too, but are far more likely the start of an id, or a name. */
export const isPlainlyAnId = (id) => isWellFormed(id) && id.length >= SHORTEST_USUAL;

export const isContentId = (id) => /^htlhash-/i.test(id);
