<?php
// Installs WordPress in $argv[1] with the administrator's password $argv[2], imports the articles on stdin (JSON),
// and prints the path of each post.
define('WP_INSTALLING', true);
$_SERVER['HTTP_HOST'] = '127.0.0.1';
function wp_new_blog_notification() {}
require $argv[1] . '/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

wp_install('Benchmark', 'admin', 'admin@example.org', true, '', $argv[2]);
wp_installing(false);
$wp_rewrite->set_permalink_structure('/%year%/%monthnum%/%day%/%postname%/');
create_initial_taxonomies();
update_option('widget_block', ['_multiwidget' => 1] + array_map(fn($name) => ['content' => $name], [
    2 => '<!-- wp:latest-posts /-->', '<!-- wp:latest-comments /-->', '<!-- wp:archives /-->',
    '<!-- wp:categories /-->', '<!-- wp:tag-cloud /-->', '<!-- wp:calendar /-->', '<!-- wp:loginout /-->',
]));
update_option('sidebars_widgets', ['sidebar-1' => array_map(fn($n) => "block-$n", range(2, 8)), 'array_version' => 3]);
kses_remove_filters();
remove_action('publish_post', '_publish_post_hook', 5);
wp_defer_term_counting(true);
$wpdb->query('START TRANSACTION');
foreach (json_decode(stream_get_contents(STDIN), true) as $article) {
    $content = '<p>' . implode('</p><p>', $article['paragraphs']) . '</p>';
    foreach (array_intersect_key($urls ?? [], array_flip($article['linked_indexes'])) as $url) {
        $content .= "<p>See <a href=\"$url\">this post</a>.</p>";
    }
    $id = wp_insert_post([
        'post_title' => $article['title'],
        'post_content' => $content,
        'post_status' => 'publish',
        'post_date' => substr($article['published_at'], 0, 19),
        'post_author' => username_exists($article['author']) ?: wp_create_user($article['author'], wp_generate_password()),
        'post_category' => [wp_create_category($article['category'])],
        'tags_input' => $article['tags'],
    ]);
    for ($revision = 1; $revision < $article['revision_count']; $revision++) {
        _wp_put_post_revision(['post_content' => substr($content, 0, 40 * $revision)] + get_post($id, ARRAY_A));
    }
    foreach ($article['comments'] as $comment) {
        wp_insert_comment(['comment_post_ID' => $id, 'comment_content' => $comment, 'comment_author' => strtok($comment, ' ')]);
    }
    $urls[] = get_permalink($id);
}
wp_defer_term_counting(false);
$wpdb->query('COMMIT');
delete_option('rewrite_rules');
echo implode("\n", array_map('wp_make_link_relative', $urls));
