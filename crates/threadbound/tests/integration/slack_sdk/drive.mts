// Exercises the simulator with Slack's official clients. Arguments: base URL, bot token, app token.
import assert from 'node:assert/strict';
import { SocketModeClient } from '@slack/socket-mode';
import { WebClient } from '@slack/web-api';

const [base, token, appToken] = process.argv.slice(2);
const [channel, owner] = ['C0GENERAL', 'U0OWNER'];
const slackApiUrl = `${base}/api/`;
const web = new WebClient(token, { slackApiUrl });
const socket = new SocketModeClient({ appToken, clientOptions: { slackApiUrl } });
setTimeout(() => assert.fail('timed out after 60 s waiting for a Socket Mode event'), 60_000).unref();

interface Envelope {
  ack: () => Promise<void>;
  body: Record<string, any>;
}

function waitForEvent(
  name: string,
  predicate: (body: Envelope['body']) => boolean = () => true,
): Promise<Envelope['body']> {
  return new Promise((resolve) => socket.on(name, ({ body }: Envelope) => predicate(body) && resolve(body)));
}

function matchError(error: string) {
  return (thrown: { data: { error: string } }) => thrown.data.error === error;
}

const identity = await web.auth.test();
assert.ok(identity.response_metadata?.scopes?.includes('chat:write'));
await assert.rejects(new WebClient('xoxb-wrong', { slackApiUrl }).auth.test(), matchError('invalid_auth'));
await assert.rejects(web.chat.postMessage({ channel: 'C0ELSEWHERE', text: 'a' }), matchError('not_in_channel'));
await assert.rejects(web.conversations.replies({ channel, ts: '1.000000' }), matchError('thread_not_found'));
assert.equal((await web.conversations.info({ channel })).channel?.is_member, true);
assert.equal((await web.users.conversations({ types: 'public_channel,im' })).channels?.length, 3);
assert.equal((await web.usergroups.users.list({ usergroup: 'S0GROUP' })).users?.length, 1);

const retryDelays: number[] = [];
web.on('rate_limited' as never, (seconds: number) => retryDelays.push(seconds));
assert.equal((await web.users.info({ user: owner })).user?.real_name, 'owner');
assert.deepEqual(retryDelays, [1]);

const ts = (await web.chat.postMessage({ channel, text: 'root' })).ts ?? '';
const metadata = { event_type: 'sample', event_payload: { key: 'k' } };
const reply = await web.chat.postMessage({ channel, thread_ts: ts, text: 'draft', metadata });
assert.equal(reply.message?.thread_ts, ts);
const upload = await web.filesUploadV2({ filename: 'a.txt', content: 'the bytes' });
const file_ids = [upload.files[0].files?.[0].id ?? ''];
await web.chat.update({ channel, ts: reply.ts ?? '', text: 'final', file_ids });

const thread = [];
for await (const page of web.paginate('conversations.replies', { channel, ts, limit: 1, include_all_metadata: true })) {
  thread.push(...((page as Awaited<ReturnType<typeof web.conversations.replies>>).messages ?? []));
}
assert.deepEqual([thread[0].latest_reply, thread[1].text, thread[1].metadata], [reply.ts, 'final', metadata]);
const download = await fetch(thread[1].files?.[0].url_private ?? '', { headers: { authorization: `Bearer ${token}` } });
assert.equal(await download.text(), 'the bytes');

const reaction = { channel, timestamp: ts, name: 'eyes' };
await web.reactions.add(reaction);
await assert.rejects(web.reactions.add(reaction), matchError('already_reacted'));
await web.reactions.remove(reaction);
await web.chat.postEphemeral({ channel, user: owner, text: 'for you' });
await web.chat.delete({ channel, ts: reply.ts ?? '' });
assert.deepEqual((await web.conversations.history({ channel })).messages?.map((message) => message.text), ['root']);

socket.on('slack_event', ({ ack }: Envelope) => void ack());
const [mention, interaction, command, finalMessage] = [
  waitForEvent('message', ({ event }) => event.user === owner),
  waitForEvent('interactive'),
  waitForEvent('slash_commands'),
  waitForEvent('message', ({ event }) => event.text === 'bye'),
];
await socket.start();
const yesButton = { type: 'button', action_id: 'yes', value: 'go', text: { type: 'plain_text', text: 'Yes' } } as const;
await web.chat.postMessage({ channel, text: 'Go on?', blocks: [{ type: 'actions', elements: [yesButton] }] });
assert.equal((await mention).event.text, `<@${identity.user_id}> a &lt; b`);
assert.equal((await interaction).actions[0].value, 'go');
assert.deepEqual([(await command).command, (await command).text], ['/acp', 'help']);
await finalMessage;
await socket.disconnect();
