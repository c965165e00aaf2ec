//! Reads an argument that stands for a file.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;

/// A text of only base64's characters that is this long is meant as base64, even if it is damaged.
const SURELY_BASE64: usize = 64;

/// A file's bytes, and what the caller said of it.
#[derive(Debug, Default, PartialEq)]
pub struct File {
    pub bytes: Vec<u8>,
    pub name: Option<String>,
    pub media_type: Option<String>,
}

impl File {
    /// Reads base64 or a `data:` URL. Any other text is the file's own content.
    pub fn read(text: &str, argument: &str) -> Result<Self, String> {
        let damaged =
            || format!("Invalid argument `{argument}`: its base64 is damaged or cut short");
        let data_url = text
            .strip_prefix("data:")
            .and_then(|rest| rest.split_once(','));
        let Some((head, data)) = data_url.filter(|(head, _)| !head.starts_with(' ')) else {
            let is_base64_byte =
                |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte);
            let first_line = text.lines().next().unwrap_or_default();
            let bytes = if first_line.len() >= SURELY_BASE64 && text.bytes().all(is_base64_byte) {
                decode_lines(text).ok_or_else(damaged)?
            } else {
                BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.into())
            };
            return Ok(Self {
                bytes,
                ..Self::default()
            });
        };
        let mut words = head.split(';').map(str::trim);
        let media_type = words
            .clone()
            .next()
            .filter(|kind| kind.parse::<mime::Mime>().is_ok());
        let name = words.clone().find_map(|word| word.strip_prefix("name="));
        let bytes = if words.any(|word| word == "base64") {
            decode_lines(data).ok_or_else(damaged)?
        } else {
            percent_decode_str(data).collect()
        };
        Ok(Self {
            bytes,
            name: name.map(|name| percent_decode_str(name).decode_utf8_lossy().into()),
            media_type: media_type.map(Into::into),
        })
    }
}

/// The `base64` command breaks its output into lines.
fn decode_lines(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_base64_a_data_url_or_its_own_text() {
        let bytes = |text: &str| File::read(text, "a").map(|file| file.bytes);
        assert_eq!(bytes("AP8=").unwrap(), [0, 255]);
        assert_eq!(bytes("a,b\n1,2").unwrap(), b"a,b\n1,2");
        assert_eq!(bytes("data:,a%20b").unwrap(), b"a b");
        assert_eq!(
            bytes(&format!("{}\r\nAAAA\n", "A".repeat(76))).unwrap(),
            [0; 60]
        );
        assert!(bytes(&"A".repeat(77)).unwrap_err().contains("damaged"));
        let expected = File {
            bytes: vec![0, 255],
            name: Some("a b.png".into()),
            media_type: Some("image/png".into()),
        };
        assert_eq!(
            File::read("data:image/png;name=a%20b.png;base64,AP8=", "a"),
            Ok(expected)
        );
    }
}
