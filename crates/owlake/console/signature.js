// Signature Version 4, so that the console proves its key as every other client does.

/** @typedef {{id: string, secret: string}} Key */

/** @type {(text: string) => Uint8Array<ArrayBuffer>} */
const encode = (text) => new TextEncoder().encode(text);

/** @type {(buffer: ArrayBuffer) => string} */
const hex = (buffer) => Array.from(new Uint8Array(buffer), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** @type {(text: string) => Promise<string>} */
const digest = async (text) => hex(await crypto.subtle.digest("SHA-256", encode(text)));

/** @type {(secret: BufferSource, text: string) => Promise<ArrayBuffer>} */
async function hmac(secret, text) {
  const key = await crypto.subtle.importKey("raw", secret, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  return crypto.subtle.sign("HMAC", key, encode(text));
}

/** @type {(key: Key, url: URL, body: string) => Promise<Record<string, string>>} */
export async function signedHeaders(key, url, body) {
  const time = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  const scope = [time.slice(0, 8), "us-east-1", "owlake", "aws4_request"];
  const names = "host;x-amz-date";
  const request = ["POST", url.pathname, "", `host:${url.host}\nx-amz-date:${time}\n`, names, await digest(body)];
  let secret = encode(`AWS4${key.secret}`).buffer;
  for (const part of scope) secret = await hmac(secret, part);
  const statement = ["AWS4-HMAC-SHA256", time, scope.join("/"), await digest(request.join("\n"))].join("\n");
  const proof = `SignedHeaders=${names}, Signature=${hex(await hmac(secret, statement))}`;
  return { "x-amz-date": time, authorization: `AWS4-HMAC-SHA256 Credential=${key.id}/${scope.join("/")}, ${proof}` };
}
