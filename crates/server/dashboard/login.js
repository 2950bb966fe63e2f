// Asks for the cluster's password.

import { password } from "./api.js";
import { byId, find, show } from "./dom.js";

const form = find("login", HTMLFormElement);
const field = find("password", HTMLInputElement);

/** Shows the form in place of the panels, until a password is entered. */
export async function askForPassword() {
  show(byId("login-trouble"), password.isSet() && "That is not the password.");
  password.forget();
  document.body.dataset.view = "login";
  field.focus();
  await new Promise((resolve) => form.addEventListener("submit", resolve, { once: true }));
  password.set(field.value);
  form.reset();
}

export function offerSignOut() {
  byId("sign-out").hidden = !password.isSet();
}

form.addEventListener("submit", (event) => event.preventDefault());
byId("sign-out").addEventListener("click", () => {
  password.forget();
  location.reload();
});
