import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["vendor/codemirror.js"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": ["error", { property: "innerHTML", message: "Users' text must stay text." }],
    },
  },
];
