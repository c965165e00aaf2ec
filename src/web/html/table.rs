//! Tables. Cells are not padded to a common width, which could make a page a thousand times its size.

use dom_query::NodeRef;

use super::render::Renderer;

/// Spans are honoured within this many columns.
const MAX_SPANNED: usize = 32;

fn rows<'a>(table: NodeRef<'a>) -> Vec<NodeRef<'a>> {
    let children = table
        .children_it(false)
        .flat_map(|child| std::iter::once(child).chain(child.children_it(false)));
    children
        .filter(|row| row.has_name("tr") && cells(*row).next().is_some())
        .collect()
}

fn cells<'a>(row: NodeRef<'a>) -> impl Iterator<Item = NodeRef<'a>> {
    row.children_it(false)
        .filter(|cell| cell.has_name("td") || cell.has_name("th"))
}

/// Otherwise the table lays out a page, or holds blocks that a Markdown cell cannot, and its cells become paragraphs.
pub fn holds_data(table: NodeRef) -> bool {
    let is_layout = |node: NodeRef| match node.node_name().as_deref() {
        Some("table" | "h1" | "h2" | "h3") => true,
        Some("pre") => node.text().trim().contains('\n'),
        _ => false,
    };
    let rows = rows(table);
    table
        .attr("role")
        .is_none_or(|role| &*role != "presentation")
        && rows.iter().any(|row| cells(*row).nth(1).is_some())
        && !table.descendants_it().any(is_layout)
        && (rows
            .iter()
            .flat_map(|row| cells(*row))
            .any(|cell| cell.has_name("th"))
            || rows
                .iter()
                .flat_map(|row| cells(*row))
                .all(|cell| cell.normalized_char_count() < 1000))
}

pub fn write(renderer: &mut Renderer, table: NodeRef) {
    if let Some(caption) = table
        .children_it(false)
        .find(|child| child.has_name("caption"))
    {
        renderer.on_one_line(caption);
        renderer.out.line_break(2);
    }
    let rows = rows(table);
    let grid = grid(&rows);
    let width = grid.iter().map(Vec::len).max().unwrap_or(0);
    renderer.in_cell = true;
    for (index, (row, places)) in rows.iter().zip(&grid).enumerate() {
        if renderer.is_full() {
            break;
        }
        renderer.note_id(*row);
        renderer.out.raw("|");
        for column in 0..if index == 0 { width } else { places.len() } {
            renderer.out.space();
            if let Some(Some(cell)) = places.get(column) {
                renderer.note_id(*cell);
                renderer.on_one_line(*cell);
            }
            renderer.out.space();
            renderer.out.raw("|");
        }
        if index == 0 {
            renderer
                .out
                .code_line(&format!("|{}", " --- |".repeat(width)));
        }
        renderer.out.line_break(1);
    }
    renderer.in_cell = false;
}

/// Each row's cells in their columns, with `None` where another cell's span lies.
fn grid<'a>(rows: &[NodeRef<'a>]) -> Vec<Vec<Option<NodeRef<'a>>>> {
    let mut free_from = [0; MAX_SPANNED];
    let place = |(index, row): (usize, &NodeRef<'a>)| {
        let mut places = Vec::new();
        for cell in cells(*row) {
            while free_from
                .get(places.len())
                .is_some_and(|&free| free > index)
            {
                places.push(None);
            }
            let span = |name| {
                cell.attr(name)
                    .and_then(|span| span.parse::<u16>().ok())
                    .map_or(1, usize::from)
                    .max(1)
            };
            let (start, end) = (
                places.len(),
                (places.len() + span("colspan")).min(MAX_SPANNED),
            );
            free_from
                .iter_mut()
                .take(end)
                .skip(start)
                .for_each(|free| *free = index + span("rowspan"));
            places.push(Some(cell));
            places.resize(end.max(start + 1), None);
        }
        places
    };
    rows.iter().enumerate().map(place).collect()
}
