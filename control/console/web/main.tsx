import { render } from "preact";
import { pass, setPass } from "./api.ts";
import { App } from "./app.tsx";
import { SignIn } from "./pages/sign-in.tsx";
import { currentPlace } from "./place.ts";

function draw(): void {
  const offered = /^#pass=([\w.-]+)$/.exec(location.hash)?.[1];
  if (offered) {
    history.replaceState(null, "", location.pathname);
    return setPass(offered);
  }
  const held = pass();
  render(held ? <App key={held} place={currentPlace()} /> : <SignIn wasRefused={held === ""} />, document.body);
}

/** j and k walk the rows of the page. */
function walk({ key, target, ctrlKey, metaKey, altKey }: KeyboardEvent): void {
  if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement || ctrlKey || metaKey || altKey) return;
  if (key === "Escape") document.querySelector<HTMLElement>("a.close")?.click();
  if (key !== "j" && key !== "k") return;
  const rows = [...document.querySelectorAll<HTMLElement>("main a.row, main a.node")];
  const at = rows.findIndex((row) => row === document.activeElement);
  rows[Math.max(0, at + (key === "j" ? 1 : -1))]?.focus();
}

document.documentElement.dataset.theme = localStorage.getItem("belay-theme") ?? "system";
for (const event of ["hashchange", "pass"]) addEventListener(event, draw);
addEventListener("keydown", walk);
draw();
