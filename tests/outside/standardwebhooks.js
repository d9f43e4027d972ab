// Checks each delivery with npm's `standardwebhooks`, and prints its type or why it was refused.
import { Webhook } from "standardwebhooks";

const check = ({ secret, headers, body }) => {
  try {
    return new Webhook(secret).verify(body, headers).type;
  } catch (error) {
    return error.message;
  }
};
console.log(JSON.stringify(JSON.parse(process.argv[2]).map(check)));
