// A certified OpenID Connect provider on loopback: node identity_provider.mjs MODULE PORT CALLBACK
// Whoever signs in as `NAME+A+B` is in the groups A and B. Each start makes a new signing key.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";

const [module, port, callback] = process.argv.slice(2);
const { default: Provider } = await import(module);
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "chainslo", client_secret: "client secret", redirect_uris: [callback] }],
  claims: { email: ["email"], groups: ["groups"] },
  jwks: { keys: [{ ...key, kid: randomUUID() }] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, id) => {
    const [name, ...groups] = id.split("+");
    return { accountId: id, claims: () => ({ sub: id, email: `${name}@example.com`, groups }) };
  },
});

async function interact(request, response, login) {
  const { params } = await provider.interactionDetails(request, response);
  if (login === null) {
    response.setHeader("Content-Type", "text/html");
    return response.end('<link rel="icon" href="data:,"><form><input name="login"></form>');
  }
  const grant = new provider.Grant({ accountId: login, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = login
    ? { login: { accountId: login, remember: false }, consent: { grantId: await grant.save() } }
    : { error: "access_denied" };
  return provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
createServer((request, response) => {
  const url = new URL(request.url, "http://127.0.0.1");
  if (!url.pathname.startsWith("/interaction/")) return serve(request, response);
  return interact(request, response, url.searchParams.get("login"));
}).listen(Number(port), "127.0.0.1", () => console.log("listening"));
