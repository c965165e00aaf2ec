//! Reads a `sitemap.xml`, which lists pages or further sitemaps.

use url::Url;

use crate::web::page::{Links, Page, resolve};

/// Each address becomes a link, which is named by the end of its path.
pub fn read(url: &Url, xml: &str) -> Page {
    let mut links = Links::new(url);
    for rest in xml.split("<loc>").skip(1) {
        let address = rest.split("</loc>").next().unwrap_or_default().trim();
        let address = address
            .trim_start_matches("<![CDATA[")
            .trim_end_matches("]]>");
        if let Some(target) = resolve(url, &address.replace("&amp;", "&")) {
            links.add(target, "", "", false);
        }
    }
    Page {
        links: links.finish(),
        ..Page::plain(url, String::new())
    }
}
