// Follows the system's colours, unless the user has chosen light or dark.

import {button} from './widgets.js';

const themes = ['auto', 'light', 'dark'];
const storageKey = 'logd theme';
const root = document.documentElement.dataset;

root.theme = themes[0];
try {
  root.theme = themes.find(theme => theme === localStorage.getItem(storageKey)) ?? themes[0];
} catch { /* Where storage is blocked, a choice lasts until a reload. */ }

function nextTheme() {
  root.theme = themes[(themes.indexOf(root.theme ?? '') + 1) % themes.length];
  try {
    localStorage.setItem(storageKey, root.theme);
  } catch { /* As above. */ }
}

export const themeButton = () => button(`Theme: ${root.theme}`, nextTheme, {class: 'quiet'});
