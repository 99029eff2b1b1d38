import type { Command } from "commander";
import { lazily } from "./lazily.ts";
import { collect } from "./repeated-option.ts";

export function addMcpCommands(program: Command): void {
  const mcp = program
    .command("mcp")
    .description("put an MCP server's tool calls through the gate")
    .usage("[options] [-- command...]")
    .argument("[command...]")
    .option("--url <url>", "a server that speaks streamable HTTP, instead of a command")
    .option("--header <header>", "'Name: value' for --url, where ${NAME} is a variable; can be repeated", collect);
  mcp.action(lazily(() => import("./mcp/proxy.ts"), "proxy"));
  mcp
    .command("serve")
    .description("give an agent Belay's own tools, over standard input and output")
    .action(lazily(() => import("./commands/setup/mcp-serve.ts"), "serve"));
}
