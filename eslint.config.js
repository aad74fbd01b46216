import js from "@eslint/js";
import globals from "globals";

export default [{ ignores: ["target", ".venv", ".actionlint"] }, js.configs.recommended, { languageOptions: { globals: globals.browser } }];
