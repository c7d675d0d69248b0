import js from "@eslint/js";

export default [
  { ignores: ["build/"] },
  js.configs.recommended,
  {
    rules: {
      "no-undef": "off", // tsc knows the browser's and node's globals, and checks this.
      "eqeqeq": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "max-len": ["error", 100],
      "indent": ["error", 2],
      "semi": "error",
      // Names from a recording must stay text.
      "no-restricted-properties": ["error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
  {
    files: ["tools/*.js"],
    languageOptions: { sourceType: "commonjs" },
    rules: { "indent": "off", "max-len": ["error", 110] },
  },
];
