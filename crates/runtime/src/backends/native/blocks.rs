//! Encodes prompts as ACP content blocks, and MCP servers in ACP's format.

use std::collections::BTreeMap;

use agent_client_protocol_schema::v1::{
    ContentBlock, EnvVariable, HttpHeader, McpServer, McpServerHttp, McpServerStdio, ResourceLink, TextContent,
};
use serde_json::{Value, json};
use threadbound_core::chat::attachment::{PromptContent, SavedFile};
use threadbound_core::config;

use crate::acp::Image;
use crate::keeper::MCP_SERVER_MARKER;

/// Every file is a link. The images replace their links when the prompt is sent.
pub(super) fn build_prompt_blocks(content: &PromptContent, supports_images: bool) -> (Vec<ContentBlock>, Vec<Image>) {
    let text = (!content.text.is_empty()).then(|| ContentBlock::Text(TextContent::new(&content.text)));
    let (mut blocks, mut images) = (Vec::from_iter(text), Vec::new());
    for SavedFile { name, path, image } in &content.files {
        if let Some(media_type) = image.clone().filter(|_| supports_images) {
            images.push(Image { block_index: blocks.len(), path: path.clone(), media_type });
        }
        blocks.push(ContentBlock::ResourceLink(ResourceLink::new(name, format!("file://{path}"))));
    }
    (blocks, images)
}

/// Returns JSON, since the servers are stored in the handle until the handshake ends.
pub(super) fn encode_mcp_servers(servers: &BTreeMap<String, config::McpServer>) -> Vec<Value> {
    servers.iter().map(|(name, server)| json!(convert_mcp_server(name, server))).collect()
}

pub(super) fn decode_mcp_servers(servers: &[Value]) -> Vec<McpServer> {
    servers.iter().filter_map(|server| serde_json::from_value(server.clone()).ok()).collect()
}

fn convert_mcp_server(name: &str, server: &config::McpServer) -> McpServer {
    if let Some(url) = &server.url {
        let headers = server.headers.iter().map(|(name, value)| HttpHeader::new(name, value));
        return McpServer::Http(McpServerHttp::new(name, url).headers(headers.collect()));
    }
    let variables = server.env.iter().map(|(name, value)| EnvVariable::new(name, value));
    let env = variables.chain([EnvVariable::new(MCP_SERVER_MARKER, "1")]).collect();
    let command = server.command.clone().unwrap_or_default();
    McpServer::Stdio(McpServerStdio::new(name, command).args(server.args.clone()).env(env))
}
