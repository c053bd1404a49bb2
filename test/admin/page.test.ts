import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { chromium } from "playwright-core";
import { gateway } from "../support/gateway.ts";
import { findProgram, needsPrograms } from "../support/needs.ts";
import { api, policyFor, provider, search, searches } from "../support/observe.ts";

describe("the page", needsPrograms("chromium"), () => {
  let browser;
  before(async () => {
    browser = await chromium.launch({ executablePath: findProgram("chromium") });
  });
  after(() => browser?.close());

  /** `problems` gathers script errors, breaches of the content policy, and requests to anywhere else. */
  async function open(t, { adminUrl }, viewport = { width: 1280, height: 900 }) {
    const page = await browser.newPage({ viewport });
    t.after(() => page.close());
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
    page.on("request", (request) => request.url().startsWith(adminUrl) || problems.push(request.url()));
    await page.goto(adminUrl);
    return { page, problems };
  }

  async function confirm(page, row, verb, fill = async () => {}) {
    await row.getByRole("button", { name: verb }).click();
    await fill(page.getByRole("dialog"));
    await page
      .getByRole("dialog")
      .getByRole("button", { name: verb.split(" ")[0] })
      .click();
    await page.getByRole("dialog").waitFor({ state: "hidden" });
  }

  test("an operator finds the runaway session and blocks it, and its next call is refused", async (t) => {
    const up = await provider(t);
    const g = await gateway(t, { config: policyFor(up) });
    for (const session of ["a", "b", "c"]) await search(g, "acme", session);
    await searches(11, g, "zeta", "stuck-agent");
    const { page, problems } = await open(t, g);
    const runaway = page.getByRole("row").filter({ hasText: "runaway" });
    assert.match(await runaway.innerText(), /stuck-agent.*zeta.*76\.9%.*10.*\$0\.05/s);
    assert.match(
      await page.getByRole("listitem").filter({ hasText: "search_cap" }).innerText(),
      /web\.search.*1 refused/s,
    );
    assert.match(await page.locator("#timeline-reading").innerText(), /\$0\.065 spent.*\$0\.005 avoided/s);

    await confirm(page, runaway, "Block");
    await runaway.getByText("blocked").waitFor();
    assert.equal((await search(g, "zeta", "stuck-agent", "more")).status, 403);
    assert.equal((await search(g, "acme", "a")).status, 200);

    const row = page.getByRole("row").filter({ hasText: "stuck-agent" });
    await confirm(page, row, "Unblock");
    await confirm(page, row, "Grant", (dialog) => dialog.getByLabel("Calls").fill("1"));
    await row.getByText("+1 call").waitFor();
    assert.deepEqual(
      (await Promise.all(["x", "y"].map((q) => search(g, "zeta", "stuck-agent", q))))
        .map(({ status }) => status)
        .sort(),
      [200, 429],
    );

    await confirm(page, row, "Block", (dialog) => dialog.getByRole("checkbox").check());
    assert.equal((await search(g, "zeta", "fresh")).status, 403);
    await confirm(page, row, "Unblock tenant");
    assert.equal((await search(g, "zeta", "fresh")).status, 200);
    assert.deepEqual(problems, []);
  });

  test("names made of markup stay text, and long ones fit a phone", async (t) => {
    const g = await gateway(t, { config: policyFor(await provider(t)) });
    const [tenant, session] = ["<b>acme</b>", `"><img src=x onerror=alert(1)>=1+1${"w".repeat(200)}`];
    await search(g, tenant, session);
    const { page, problems } = await open(t, g, { width: 360, height: 740 });
    const row = page.getByRole("row").filter({ hasText: session });
    await confirm(page, row, "Block", (dialog) => dialog.getByText(session).waitFor());
    await page.locator("#toast").getByText(session).waitFor();
    assert.equal(await page.locator("main img, main b, dialog img, output img").count(), 0);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);
    assert.equal((await search(g, tenant, session)).status, 403);
    assert.deepEqual(problems, []);
  });

  test("with no prices it counts calls, and says when the gateway has gone", async (t) => {
    const g = await gateway(t, {
      config: policyFor(await provider(t), { web: { tools: { "web.search": { match: "GET /search" } } } }),
    });
    const { page } = await open(t, g);
    await page.getByText("No sessions yet").waitFor();
    await searches(3, g, "acme", "s");
    await page.getByText("3 calls spent").waitFor();
    await page.getByRole("radio", { name: "Dollars" }).check();
    await page.getByText("Give a tool a cost_usd").waitFor();
    await g.close();
    await page.getByText("These figures have stopped updating").waitFor();
  });

  test("asks for the token, and works with it", async (t) => {
    const env = { SPENDGATE_ADMIN_TOKEN: "s3cret" };
    const g = await gateway(t, { config: policyFor(await provider(t)), env });
    await search(g, "acme", "private-name");
    const { page } = await open(t, g);
    const signIn = async (token) => {
      await page.getByLabel("Admin token").fill(token);
      await page.getByRole("button", { name: "Sign in" }).click();
    };
    await signIn("wrong");
    await page.getByText("That is not this gateway's token.").waitFor();
    assert.doesNotMatch(await page.content(), /private-name/);
    await signIn("s3cret");
    await page.reload();
    await confirm(page, page.getByRole("row").filter({ hasText: "private-name" }), "Block");
    const { json } = await api(g, "sessions", undefined, { authorization: "Bearer s3cret" });
    assert.equal(json.sessions[0].blocked, true);
  });
});
