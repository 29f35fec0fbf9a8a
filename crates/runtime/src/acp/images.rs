//! A stored prompt references its images by path. They are read and encoded only when it is sent.

use std::fs::File;
use std::io::Read;

use agent_client_protocol_schema::v1::{ContentBlock, ImageContent};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Models reject an image over 5 MiB in base64. A larger image is passed as a file link.
const MAX_IMAGE_BYTES: usize = 3_750_000;
/// Models reject an image with a longer side, and with it every later request of the conversation.
const MAX_IMAGE_SIDE_PIXELS: usize = 8000;
/// Keeps a prompt well below the keeper's frame size limit.
const MAX_TOTAL_BYTES: usize = 16 << 20;

/// Replaces the link at `block_index` of the prompt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Image {
    #[serde(rename = "block_index")]
    pub(crate) block_index: usize,
    #[serde(rename = "path")]
    pub(crate) path: String,
    #[serde(rename = "media_type")]
    pub(crate) media_type: String,
}

/// Blocks. An image that is too large or unreadable stays a link.
pub(crate) fn embed_images(line: String, images: &[Image]) -> String {
    if images.is_empty() {
        return line;
    }
    let Ok(mut request) = serde_json::from_str::<Value>(&line) else { return line };
    let mut remaining_bytes = MAX_TOTAL_BYTES;
    for Image { block_index, path, media_type } in images {
        let (limit, mut bytes) = (remaining_bytes.min(MAX_IMAGE_BYTES), Vec::new());
        let read = File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
        if read.is_ok_and(|byte_count| byte_count <= limit)
            && has_valid_dimensions(&bytes)
            && let Some(block) = request.pointer_mut(&format!("/params/prompt/{block_index}"))
        {
            remaining_bytes -= bytes.len();
            *block = json!(ContentBlock::Image(ImageContent::new(BASE64_STANDARD.encode(bytes), media_type)));
        }
    }
    format!("{request}\n")
}

/// Reads only the header of `image`.
fn has_valid_dimensions(image: &[u8]) -> bool {
    let is_valid = |pixels: usize| (1..=MAX_IMAGE_SIDE_PIXELS).contains(&pixels);
    imagesize::blob_size(image).is_ok_and(|size| is_valid(size.width) && is_valid(size.height))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dimensions_are_checked_in_every_format() {
        for (width, height, expected) in [(8000, 8000, true), (1170, 9000, false), (8001, 1, false), (0, 1, false)] {
            let [width, height]: [u16; 2] = [width, height];
            let (big, little) = ([width, height].map(u16::to_be_bytes), [width, height].map(u16::to_le_bytes));
            let headers: [&[&[u8]]; 4] = [
                &[b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", &big[0], b"\0\0", &big[1]],
                &[b"\xff\xd8\xff\xc0\0\x11\x08", &big[1], &big[0], &[0; 10]],
                &[b"GIF89a", &little[0], &little[1], &[0; 10]],
                &[b"RIFF\0\0\0\0WEBPVP8 \0\0\0\0\0\0\0\x9d\x01\x2a", &little[0], &little[1]],
            ];
            assert_eq!(headers.map(|parts| has_valid_dimensions(&parts.concat())), [expected; 4], "{width}x{height}");
        }
        assert!(!has_valid_dimensions(b"\x89PNG\r\n\x1a\n"));
    }
}
