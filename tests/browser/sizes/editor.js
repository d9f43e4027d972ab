// The policy editor's form.
import { signIn } from "../support/actors.js";
import { withPage } from "../support/product.js";

/** What a browser sends for "Check without saving", with `changes` typed into the form. */
export async function checkedForm(product, owner, site, changes) {
  let fields;
  await withPage(product, async (page) => {
    await signIn(page, owner.email);
    await page.goto(`/sites/${site.id}/policy`);
    fields = await page.locator("[name=based_on]").evaluate(({ form }) => [...new FormData(form)]);
  });
  const form = new URLSearchParams(fields);
  for (const [name, value] of Object.entries({ ...changes, do: "check" })) form.set(name, value);
  return form.toString();
}
