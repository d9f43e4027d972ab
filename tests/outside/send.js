// What the signers' scripts share: their input, and sending the signed request.
export const { challenge, jwk, directory, form } = JSON.parse(process.argv[2]);
export const isDictionary = form === "dictionary";
export const created = new Date();
export const expires = new Date(created.getTime() + 60_000);

export const request = {
  method: "POST",
  url: challenge.verify_url,
  headers: {
    "content-type": "application/json",
    "signature-agent": `${isDictionary ? "bot=" : ""}"${directory}"`,
  },
};

export async function send(headers) {
  const body = JSON.stringify({ challenge_id: challenge.challenge_id });
  const response = await fetch(request.url, { method: "POST", headers: { ...request.headers, ...headers }, body });
  console.log(await response.text());
}
