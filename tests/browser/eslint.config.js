import js from "@eslint/js";
import globals from "globals";

// Functions handed to Playwright run in the page.
export default [js.configs.recommended, { languageOptions: { globals: { ...globals.node, ...globals.browser } } }];
