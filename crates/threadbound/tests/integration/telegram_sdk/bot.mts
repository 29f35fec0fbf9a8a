// A bot that uses only grammY. It calls each method that the adapter calls, and triggers each error that it handles.

import assert from "node:assert/strict";
import { Bot, GrammyError, InlineKeyboard, InputFile, InputMediaBuilder } from "grammy";

const [apiRoot, token, oldGroup] = process.argv.slice(2);
const bot = new Bot(token, { client: { apiRoot } });

async function expectApiError(call: Promise<unknown>): Promise<GrammyError> {
  const outcome = await call.catch((error: unknown) => error);
  assert.ok(outcome instanceof GrammyError, `expected a GrammyError, got: ${JSON.stringify(outcome)}`);
  return outcome;
}

bot.command("acp_spawn", async (ctx) => {
  assert.equal((await ctx.getChat()).is_forum, true);
  assert.equal((await ctx.getChatMember(ctx.me.id)).status, "administrator");
  const { message_thread_id } = await ctx.createForumTopic("first name");
  await ctx.api.editForumTopic(ctx.chatId, message_thread_id, { name: "second name" });
  await ctx.api.sendChatAction(ctx.chatId, "typing", { message_thread_id });
  const { message_id } = await ctx.api.sendMessage(ctx.chatId, "…", { message_thread_id });
  const editMessage = () =>
    ctx.api.editMessageText(ctx.chatId, message_id, "🦀 Ready", {
      entities: [{ type: "bold", offset: 3, length: 5 }],
      reply_markup: new InlineKeyboard().text("Go", "go"),
    });
  await editMessage();
  assert.match((await expectApiError(editMessage())).description, /not modified/);
});

bot.callbackQuery("go", async (ctx) => {
  await ctx.answerCallbackQuery({ text: "Pressed", show_alert: true });
  await ctx.editMessageMedia(InputMediaBuilder.document(new InputFile(Buffer.from("whole"), "a.txt"), { caption: "Cut" }));
  assert.match((await expectApiError(ctx.editMessageText("text"))).description, /no text/);
  await ctx.editMessageCaption({ caption: "Attached" });
});

bot.on("message:document", async (ctx) => {
  const file = await fetch(`${apiRoot}/file/bot${token}/${(await ctx.getFile()).file_path}`);
  await ctx.react("👀");
  const code = ctx.entities("code").map((entity) => entity.text);
  await ctx.reply(`Read ${await file.text()} for ${code.join()}`);
});

bot.on("edited_message", async (ctx) => {
  assert.match((await expectApiError(ctx.reply("x", { message_thread_id: 999 }))).description, /thread not found/);
  assert.match((await expectApiError(ctx.reply("x".repeat(4097)))).description, /too long/);
  assert.ok((await expectApiError(ctx.api.sendMessage(Number(oldGroup), "x"))).parameters.migrate_to_chat_id);
  for (let sentCount = 0; sentCount < 20; sentCount++) await ctx.reply("flood");
  assert.ok((await expectApiError(ctx.reply("one too many"))).parameters.retry_after);
  await bot.stop();
});

await bot.api.setMyCommands([{ command: "acp_spawn", description: "Start" }]);
assert.equal((await bot.api.getWebhookInfo()).url, "");
await bot.start();
