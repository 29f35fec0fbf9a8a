// Exercises the simulator with discord.js's REST and Gateway clients. Arguments: base URL, token, channel id.
import assert from 'node:assert/strict';
import { DiscordAPIError, REST } from '@discordjs/rest';
import { WebSocketManager, WebSocketShardEvents } from '@discordjs/ws';
import { GatewayIntentBits, RESTJSONErrorCodes, Routes } from 'discord-api-types/v10';
import type { APIChannel, APIMessage, APIUser } from 'discord-api-types/v10';

const [base, token, channel] = process.argv.slice(2);
const rest = new REST({ api: `${base}/api` }).setToken(token);
const intents = GatewayIntentBits.Guilds | GatewayIntentBits.GuildMessages | GatewayIntentBits.MessageContent;
const gateway = new WebSocketManager({ token, intents, rest });
setTimeout(() => assert.fail('timed out after 60 s waiting for a Gateway event'), 60_000).unref();

function waitForEvent(name: string, predicate: (data: any) => boolean = () => true): Promise<any> {
  return new Promise((resolve) =>
    gateway.on(WebSocketShardEvents.Dispatch, ({ t, d }) => void (t === name && predicate(d) && resolve(d))),
  );
}

function matchError(code: RESTJSONErrorCodes) {
  return (thrown: unknown) => thrown instanceof DiscordAPIError && thrown.code === code;
}

async function post(target: string, body: object): Promise<APIMessage> {
  return (await rest.post(Routes.channelMessages(target), { body })) as APIMessage;
}

// The test has injected a 429, which the client must wait out.
const bot = (await rest.get(Routes.user())) as APIUser;
await assert.rejects(post('1', { content: 'a' }), matchError(RESTJSONErrorCodes.UnknownChannel));
await assert.rejects(post(channel, { content: 'a'.repeat(2001) }), /content.*2000/s);

const rootBody = { content: 'root', nonce: 'one', enforce_nonce: true };
const root = await post(channel, rootBody);
assert.equal((await post(channel, rootBody)).id, root.id);
const openThread = () => rest.post(Routes.threads(channel, root.id), { body: { name: 'thread' } });
const thread = (await openThread()) as APIChannel;
await assert.rejects(openThread(), matchError(RESTJSONErrorCodes.ThreadAlreadyCreatedForMessage));

const files = [{ name: 'a.txt', data: 'the bytes' }];
const reply = (await rest.post(Routes.channelMessages(thread.id), { body: { content: 'draft' }, files })) as APIMessage;
assert.equal(await (await fetch(reply.attachments[0].url)).text(), 'the bytes');
await rest.patch(Routes.channelMessage(thread.id, reply.id), { body: { content: 'final' } });
await rest.put(Routes.channelMessageOwnReaction(thread.id, reply.id, '⏳'));
await rest.delete(Routes.channelMessageOwnReaction(thread.id, reply.id, '⏳'));
const query = new URLSearchParams({ limit: '1' });
const [latest] = (await rest.get(Routes.channelMessages(thread.id), { query })) as APIMessage[];
assert.deepEqual([latest.content, latest.attachments.length], ['final', 1]);
await rest.delete(Routes.channelMessage(thread.id, reply.id));
await assert.rejects(rest.get(Routes.channelMessage(thread.id, reply.id)), matchError(RESTJSONErrorCodes.UnknownMessage));

const [guild, mention, click, finalMessage] = [
  waitForEvent('GUILD_CREATE'),
  waitForEvent('MESSAGE_CREATE', ({ author }) => author.id !== bot.id),
  waitForEvent('INTERACTION_CREATE'),
  waitForEvent('MESSAGE_CREATE', ({ content }) => content === 'bye'),
];
await gateway.connect();
assert.ok((await guild).channels.some(({ id }: APIChannel) => id === channel));
const yesButton = { type: 2, style: 3, label: 'Yes', custom_id: 'go' };
await post(channel, { content: 'Go on?', components: [{ type: 1, components: [yesButton] }] });
assert.equal((await mention).content, `<@${bot.id}> hello`);
const interaction = await click;
assert.equal(interaction.data.custom_id, 'go');
const body = { type: 7, data: { content: 'Clicked', components: [] } };
await rest.post(Routes.interactionCallback(interaction.id, interaction.token), { body, auth: false });
await finalMessage;
await gateway.destroy();
process.exit(0);
