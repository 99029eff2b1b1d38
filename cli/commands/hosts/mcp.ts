// Each handler loads its own code, since a host starts these for every conversation.
import { Variables } from "../../../base/variables.ts";
import { BelayCommand, collect } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";

async function proxy(options: GlobalOptions & { url?: string; header?: string[] }, server: string[]): Promise<void> {
  await (await import("../../mcp/proxy.ts")).proxy(options, server);
}

/** The process ends once the host has closed its input and the calls under way are done. */
async function serve({ config }: GlobalOptions): Promise<void> {
  const [{ serveStdio }, { toolServer }, { hookSettings }] = await Promise.all([
    import("@modelcontextprotocol/server/stdio"),
    import("../../agent-tools/server.ts"),
    import("../../hook/settings.ts"),
  ]);
  const settings = hookSettings(Variables.besideAgent(config), config);
  serveStdio(() => toolServer(settings));
}

export const command = new BelayCommand("mcp")
  .description("put an MCP server's tool calls through the gate")
  .usage("[options] [-- command...]")
  .argument("[command...]")
  .option("--url <url>", "a server that speaks streamable HTTP, instead of a command")
  .option("--header <header>", "'Name: value' for --url, where ${NAME} is a variable; can be repeated", collect)
  .examples(
    "mcp -- npx @modelcontextprotocol/server-memory",
    "mcp --url https://tools.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'",
  )
  .runs(proxy);
command
  .command("serve")
  .description("give an agent Belay's own tools, over standard input and output")
  .examples("mcp serve")
  .runs(serve);
